import asyncio
import inspect

import pytest

from orchestrator import AsyncClient, Client, errors
from support.flows import gate, put, sequence
from support.servers.processes import Dev, free_port


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Dev(tmp_path_factory.mktemp("dev")) as server:
        yield server


def test_both_clients_have_the_same_methods_and_arguments():
    def methods(client):
        found = inspect.getmembers(client, inspect.isfunction)
        return {name: inspect.signature(each).parameters for name, each in found if not name.startswith("_")}

    assert methods(Client) == methods(AsyncClient)
    assert inspect.iscoroutinefunction(AsyncClient.get)
    assert not inspect.iscoroutinefunction(Client.get)


def test_a_run_from_start_to_end(dev):
    async def main():
        async with AsyncClient(dev.url) as client:
            await client.save_workflow(sequence(gate(), put("pay", paid=True), id="async"))
            run = await client.wait((await client.start("async")).id)
            assert [each.run_id async for each in client.approvals()] == [run.id]
            await client.approve(run.id, reason="Looks right")
            assert [each async for each in client.watch(run.id)] == [each async for each in client.events(run.id)]
            assert b"Looks right" in b"".join([chunk async for chunk in client.decisions_csv()])
            with pytest.raises(errors.NotFound):
                await anext(client.watch("nothing"))

    asyncio.run(main())


def test_the_blocking_client_works_inside_an_event_loop(dev):
    async def main():
        with Client(dev.url) as client, client.stream("/metrics") as response:
            return [user.name for user in client.users()], response.read()

    names, metrics = asyncio.run(main())
    assert "local" in names
    assert b"# TYPE" in metrics


def test_other_methods_call_a_subclasss_overrides(dev):
    called = []

    class Logged(Client):
        def request(self, method, route, *args, **kwargs):
            called.append(route)
            return super().request(method, route, *args, **kwargs)

        def items(self, *args, **kwargs):
            return (each for each in super().items(*args, **kwargs) if each["name"] == "local")

    with Logged(dev.url) as client:
        assert ([user.name for user in client.users()], client.ready()) == (["local"], True)
    assert called == ["/api/users", "/readyz"]


def test_a_server_that_is_down():
    assert not asyncio.run(AsyncClient(f"http://127.0.0.1:{free_port()}", retries=1).ready())
