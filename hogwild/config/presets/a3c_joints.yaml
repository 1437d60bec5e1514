# With many joints, a learnt action value tells the policy far more than an advantage does. It costs time, and saves steps.
match: {algo: a3c, trait: joints}
extends: a3c_general
# The critics must go on learning while the noise is low, so nothing follows it.
network: {action_gain: 0}
agent: {q_gradient: 20, lr: 1.5e-3, lr_noise: 0, final_noise: 1}
