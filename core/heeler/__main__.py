from heeler._cli.process import main

main()
