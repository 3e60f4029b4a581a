from heeler._cli.main import main

main(prog_name="heeler")
