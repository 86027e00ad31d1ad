from streamrank.cli import main

main()
