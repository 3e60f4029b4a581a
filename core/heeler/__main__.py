from heeler_toolkit._cli.process import main

if __name__ == "__main__":  # a worker process imports this file again
    main()
