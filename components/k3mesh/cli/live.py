"""The commands that log in to hosts, or read a deployed stack."""

import typer

from k3mesh.cli import check, doctor, recovery, snapshot, ssh
from k3mesh.cli.kubeconfig.command import kubeconfig

app = typer.Typer()
app.command()(check.check)
app.command()(doctor.doctor)
app.command()(kubeconfig)
app.command(cls=ssh.OptionsEndAtTheCommand)(ssh.ssh)
app.command()(recovery.reboot)
app.command()(recovery.restore)
app.add_typer(snapshot.app, name="snapshot")
