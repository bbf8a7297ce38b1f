"""A chain of three certificates, for what `trustme` cannot make."""

import ssl
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Chain:
    """A root, an intermediate and a certificate for `host`. The root is written to `root_file`."""

    def __init__(self, root_file, host, *, issuer_url=None, rsa=False):
        root_key, middle_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
        if rsa:
            key = generate_private_key(65537, 2048)
        authority = x509.BasicConstraints(ca=True, path_length=None)
        extensions = [x509.SubjectAlternativeName([x509.DNSName(host)])]
        if issuer_url:
            kind = x509.AuthorityInformationAccessOID.CA_ISSUERS
            place = x509.AccessDescription(kind, x509.UniformResourceIdentifier(issuer_url))
            extensions.append(x509.AuthorityInformationAccess([place]))
        name = root_file.stem
        root = _issue(name, root_key, name, root_key, [authority])
        middle = _issue("middle", middle_key, name, root_key, [authority])
        leaf = _issue(host, key, "middle", middle_key, extensions)

        self.root = root.public_bytes(Encoding.DER)
        self.middle = middle.public_bytes(Encoding.DER)
        self.leaf_file = root_file.with_suffix(".leaf")
        self.middle_file = root_file.with_suffix(".middle")
        self.whole_file = root_file.with_suffix(".whole")
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        root_file.write_bytes(root.public_bytes(Encoding.PEM))
        self.leaf_file.write_bytes(secret + leaf.public_bytes(Encoding.PEM))
        self.middle_file.write_bytes(middle.public_bytes(Encoding.PEM))
        self.whole_file.write_bytes(self.leaf_file.read_bytes() + self.middle_file.read_bytes())

    def server(self, whole=False):
        """A server's context. Unless `whole`, it omits the intermediate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.whole_file if whole else self.leaf_file)
        return context


def _issue(subject, key, issuer, issuer_key, extensions):
    builder = x509.CertificateBuilder(
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2020, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(2120, 1, 1, tzinfo=UTC),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256())
