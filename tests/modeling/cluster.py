"""A real Slurm of one node, on the loopback address, from a scratch folder."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

SEARCHED = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
DAEMONS = {name: shutil.which(name, path=SEARCHED) for name in ("munged", "slurmctld", "slurmd")}
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=1
MaxArraySize=3
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=test Nodes={host} Default=YES State=UP
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def one_node(patch):
    """Its GPU is only a name, so a job that asks for one finds no device."""
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, host = Path(name), socket.gethostname().split(".")[0]
        ports, user = [free_port(), free_port()], getpass.getuser()
        text = CONFIGURATION.format(host=host, ports=ports, user=user, folder=folder)
        (folder / "slurm.conf").write_text(text)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "key").touch(0o600)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "spool").mkdir()
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(daemon, *options):
            process = stack.enter_context(subprocess.Popen([DAEMONS[daemon], *options]))
            stack.callback(process.terminate)

        files = (f"--{kind}-file={folder / kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", "--force", f"--socket={folder / 'munge'}", *files)
        wait_for((folder / "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: slurm("sinfo", "--noheader", "--format=%T") == ["idle"], 60)
        try:
            yield
        finally:
            slurm("scancel", f"--user={user}")
            wait_for(lambda: not slurm("squeue", "--noheader"))
