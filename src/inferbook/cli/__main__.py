from inferbook.cli import main

main()
