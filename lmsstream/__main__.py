from lmsstream.cli.main import run

run()
