from crownmap.cli import main

main()
