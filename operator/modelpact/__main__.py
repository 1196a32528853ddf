from modelpact.cli.main import main

main()
