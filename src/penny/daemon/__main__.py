from penny.daemon.main import run

run()
