from cohortium.cli import main

main()
