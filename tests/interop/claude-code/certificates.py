"""A private authority, and its certificate for loopback."""

import subprocess


def make_certificates(folder):
    def issue(name, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={name}"]
        command += ["-out", f"{name}.pem", "-keyout", f"{name}.key", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    issue("ca")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
