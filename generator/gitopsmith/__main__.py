from gitopsmith.cli import main

main(prog_name="gitopsmith")
