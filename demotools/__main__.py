from demotools.cli import main

main(prog_name="demotools")
