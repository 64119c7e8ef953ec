"""`swarmlens run` with a real broker."""

import json
import subprocess

import pytest

from network_cameras import Camera, write_certificate
from real_servers import MOSQUITTO, Broker, Run, Subscriber
from samples import GREEN, RED

STATE, VIEW_STATUS, STATUS = (
    f"swarmlens/yard/{end}" for end in ("gate/state", "gate/status", "status")
)


@pytest.fixture(autouse=True)
def mosquitto(require):
    require(MOSQUITTO, "mosquitto")


@pytest.fixture
def camera():
    with Camera("http", RED) as camera:
        yield camera


@pytest.fixture
def settings(tmp_path, camera, colour_server):
    def write(mqtt):
        (file := tmp_path / "cameras.toml").write_text(
            f'server = "{colour_server.address}"\n'
            f'[cameras.yard]\nsource = "{camera.url}"\nfps = 20\n'
            'views.gate = {model = "colours", hold = 0.1}\n'
            f'[mqtt]\nhost = "127.0.0.1"\n{mqtt}'
        )
        return file

    return write


def announcements(subscriber):
    return [json.loads(text) for _, topic, text in subscriber.heard if topic.endswith("/config")]


def test_discovery_retained_states_a_restart_of_the_broker_and_the_will(tmp_path, camera, settings):
    with Broker(tmp_path) as broker, Run(settings(f"port = {broker.port}")) as run:
        with Subscriber(broker) as early:
            run.until(lambda: early.events() and announcements(early))
            assert early.events() == run.until(lambda: run.events)
            early.client.publish("homeassistant/status", "online")
            run.until(lambda: len(announcements(early)) > 1)
        with Subscriber(broker) as late:
            run.until(lambda: len(late.retained) == 4)
            (sensor,) = announcements(late)[0]["components"].values()
            assert (sensor["platform"], late.retained[sensor["state_topic"]]) == (
                "sensor",
                "no_mask",
            )
            assert [late.retained[one["topic"]] for one in sensor["availability"]] == ["online"] * 2

        broker.kill()
        run.hear("mqtt: no connection")
        camera.colour = GREEN
        change = run.wait_for(gate="mask")["gate"]
        run.process.suspend()  # The subscriber has to be there first, as events are not retained.
        broker.start()
        with Subscriber(broker) as after:
            run.process.resume()
            run.until(lambda: change in after.events() and announcements(after))
            after.wait_for(STATUS, "online")
            after.wait_for(STATE, "mask")
            assert "no_mask" not in [text for _, topic, text in after.heard if topic == STATE]

            camera.stalled = 10**6
            after.wait_for(STATE, "unavailable")
            assert (after.latest[VIEW_STATUS], after.latest[STATUS]) == ("offline", "online")
            run.kill()
            after.wait_for(STATUS, "offline")


def test_tls_a_password_and_a_clean_stop(tmp_path, settings):
    certificate, key = write_certificate(tmp_path)
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "lens", "hunter2"], check=True)
    secured = f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}"
    with Broker(tmp_path, secured) as broker, Subscriber(broker) as subscriber:
        login = (
            f'port = {broker.secure_port}\ntls = true\nusername = "lens"\npassword = "${{WORD}}"\n'
        )
        with Run(settings(login), WORD="hunter2") as untrusting:
            untrusting.hear("certificate verify failed")
        file = settings(f"{login}ca_file = 'authority.pem'")
        with Run(file, WORD="hunter3") as refused:
            refused.hear("check the username and password")
            refused.wait_for(gate="no_mask")
            assert refused.stop() == 0
            assert "the output mqtt lost" in refused.said[-1]
        assert subscriber.heard == []
        with Run(file, WORD="hunter2") as run:
            subscriber.wait_for(STATE, "no_mask")
            assert run.stop() == 0
        subscriber.wait_for(STATUS, "offline")
        assert (subscriber.latest[STATE], subscriber.events()) == ("unavailable", run.events)
    assert "hunter" not in "".join(untrusting.said + refused.said + run.said)
    assert "lost" not in "".join(run.said)
