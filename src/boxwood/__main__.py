from boxwood.cli import run

run()
