"""The life of a turn. Read `driver` first: it calls the rest in order.

prepare   finds the conversation, route and prompt, and writes nothing
holds     fits the hold into the budget, or refuses it
admit     one short transaction: the turn, its first step and that step's hold
driver    performs each step
journal   stores what a step streams, then in one transaction its end and what follows it
feed      what followers read: only events that are on disk
"""
