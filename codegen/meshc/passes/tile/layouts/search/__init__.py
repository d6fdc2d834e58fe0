"""The search behind -O2. docs/reference/planning.md describes it.

problem.py      the ops and tensors to decide on, and what a choice costs and needs
given.py        what a plan file fixes
bands.py        which weights are sharded over DRAM banks
splits.py, schedules.py, candidates.py      what is worth trying
tables.py       each op's least cost for the layouts of its tensors
elimination.py  the layouts for which those tables add up to the least
rounds.py       repeats that until the choice fits L1
reshards.py     finds copies that might pay for themselves
explanation.py  records the outcome as a plan
"""
