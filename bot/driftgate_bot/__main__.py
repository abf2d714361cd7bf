from driftgate_bot.cli import main

main()
