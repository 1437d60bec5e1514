match: {algo: a2c_v2, trait: batch}
extends: a2c_batch
