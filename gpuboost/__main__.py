from gpuboost.cli import main

main()
