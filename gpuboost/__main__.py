from gpuboost.cli import main

if __name__ == "__main__":  # and not a worker that the command has spawned
    main()
