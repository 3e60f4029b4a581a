"""Planting faults in passing runs, to see which of them a suite lets through.

Start at `mutate`. It takes the runs that pass (`good_runs`), plants faults in copies of them
(`planting`), finds out which the suite catches (`mutants`), and looks for checks that would catch
the rest (`advice`). A run with one fault planted in it is a mutant.
"""
