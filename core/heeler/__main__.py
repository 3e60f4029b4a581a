from heeler._cli.main import main

if __name__ == "__main__":  # a worker process imports this file again
    main(prog_name="heeler")
