from heeler._cli.process import main

main(prog_name="heeler")
