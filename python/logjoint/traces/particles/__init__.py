"""Traces of many particles. Each operation is a graph of one particle, compiled for all of them.

trace, filtering                            what users and `smc` call
reading, updating, metropolis, shortcuts    run an operation, on as few steps as it can change
changes, moves, sweeps, aftermath           build its graph
edits, windows, worlds, entries, flags      the parts of such graphs
requests, views, locality                   constraints and proposals as their inputs
plan, checks, kernel                        from a graph to a call of C++
programs, recall, fingerprints              a model's graph, and finding it again
patches, sheet                              what a trace stores
"""
