"""Run by test_devices.py: sharded results must be those of one device."""

import sys

import jax
import numpy as np
import optax
from jax.sharding import NamedSharding, PartitionSpec

import jaxreg
from jaxreg import bayes
from jaxreg.committee import workers

if len(sys.argv) > 1:
    jax.config.update("jax_num_cpu_devices", 1)
    jax.distributed.initialize(
        f"127.0.0.1:{sys.argv[1]}",
        2,
        int(sys.argv[2]),
        coordinator_bind_address=f"127.0.0.1:{sys.argv[1]}",
        cluster_detection_method="deactivate",
    )
else:
    jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)

mesh = jax.make_mesh((jax.device_count(),), ("rows",))
by_row, rng = NamedSharding(mesh, PartitionSpec("rows")), np.random.default_rng(0)
x = rng.normal(size=(200, 3))
y = np.sin(x[:, 0]) + 0.1 * rng.normal(size=200)
sharded = tuple(jax.make_array_from_callback(v.shape, by_row, v.__getitem__) for v in (x, y))
key, adam = jax.random.key(0), optax.adam(0.01)
net = jax.tree.map(np.asarray, jaxreg.init_mlp(key, (3, 6, 1)))


def same(fn):
    ours, expected = (jax.tree.leaves(fn(data)) for data in (sharded, (x, y)))
    for a, b in zip(ours, expected, strict=True):
        assert len(a.sharding.device_set) == mesh.size
        for shard in a.addressable_shards:
            np.testing.assert_allclose(shard.data, np.asarray(b)[shard.index], rtol=1e-5, atol=1e-7)


def loss(net, batch, key):
    return jaxreg.cost(net, *batch, likelihood="gaussian", l2=0.01, keep_prob=0.8, key=key)


same(lambda data: jaxreg.dropout(key, data[0], 0.5))
same(
    lambda data: jaxreg.train(key, loss, net, data, optimizer=adam, epochs=3, batch_size=30).params
)
same(lambda data: bayes.fit_posterior(jaxreg.forward, net, *data, max_steps=10).params)
if jax.process_count() == 1:
    same(lambda data: jaxreg.backprop(net, *data, likelihood="gaussian", keep_prob=0.8, key=key))
    options = {"likelihood": "gaussian", "optimizer": adam, "epochs": 3, "batch_size": 40}
    same(lambda data: bayes.train(key, jaxreg.forward, net, data, **options).params)

    used, fit_one = set(), workers._fit

    def noting_the_device(*args):
        used.add(jax.config.jax_default_device)
        return fit_one(*args)

    workers._fit = noting_the_device
    options = {"hidden": (), "members": 2, "likelihood": "gaussian"}
    spread = jaxreg.fit(x, y, **options)
    assert len(used) == 2
    with jax.default_device(jax.devices()[0]):
        assert jaxreg.fit(x, y, **options).log_evidence == spread.log_evidence
print("all match")
