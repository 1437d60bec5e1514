# Where merely going on earns a steady wage, an ending is a failure. Left at its price, a lunge and a fall pay too well.
# No run chooses this, since each puts the same cost on trial. It stays for those who name it.
match: {algo: a3c, trait: survival}
agent:
  gamma: 0.99
shaping:
  termination_cost: 10
