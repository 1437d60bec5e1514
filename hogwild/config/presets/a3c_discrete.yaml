# Choices tell the learner less in a step than continuous actions do, so an update takes more of them.
match: {algo: a3c, trait: discrete}
extends: a3c_general
collector: {num_envs: 16}
# A pull on every choice keeps the policy too random to learn fine control.
agent: {barrier_below: 0.2}
