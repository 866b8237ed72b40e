from deixis_agents.cli.main import main

main()
