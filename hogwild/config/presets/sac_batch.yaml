match: {algo: sac, trait: batch}
extends: dqn_batch
