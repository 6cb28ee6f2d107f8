from trysquare.cli import main

main()
