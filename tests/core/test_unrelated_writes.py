"""Two people who change different parts of one bucket."""

import pytest

from tests.core.test_authors import deliver, names, write

pytestmark = pytest.mark.slow


async def test_whoever_tags_a_bucket_is_not_named_for_its_versioning(world):
    address = "aws_s3_bucket_versioning.assets"
    world.network.declared[address] = "Enabled"
    await world.drift(**{address: "Suspended"})

    await deliver(world, write(world, "ana", action="PutBucketTagging"), address=address)
    assert await names(world) == {address: []}

    await deliver(world, write(world, "ben", action="PutBucketVersioning"), address=address)
    assert await names(world) == {address: ["ben"]}
