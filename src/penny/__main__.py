from penny.cli.main import run

run()
