from racesim.cli import main

main(prog_name="racesim")
