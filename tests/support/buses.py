"""What tests of a bus do again and again."""

import trio

from swarm.exchange.bus import Lane

SECRET = "correct horse battery staple"
OTHER_SECRET = "another swarm's long secret"
PATIENCE_SECONDS = 20


async def receive(bus):
    with trio.fail_after(PATIENCE_SECONDS):
        return await bus.receive()


async def deliver(sender, receiver, payload, lane=Lane.CONTROL, address=None):
    """Resends until it arrives, as an agent does. Returns what else arrived before it."""
    others = []
    with trio.fail_after(PATIENCE_SECONDS):
        while True:
            sender.send(address or receiver.address, lane, payload)
            with trio.move_on_after(0.05):
                while (message := await receiver.receive()) != payload:
                    others.append(message)
                return others


async def trouble_with(bus, address, payload=b"anyone there?"):
    """Sends until the bus knows why it cannot."""
    with trio.fail_after(PATIENCE_SECONDS):
        while bus.trouble(address) is None:
            bus.send(address, Lane.CONTROL, payload)
            await trio.sleep(0.01)
    return bus.trouble(address)
