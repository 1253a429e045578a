# The binary reads this text too, from between the triple quotes.
class ModuleDocFragment:
    DOCUMENTATION = """
notes:
  - The module is a binary for Linux and macOS, and needs no Python library.
  - The defaults of C(group/firstboot.vm.proxmox) apply to it.
options:
  api_host:
    type: str
    env: [{name: PROXMOX_HOST}]
    description: Name or address of any node of the cluster. It may carry a port.
  api_port:
    type: int
    env: [{name: PROXMOX_PORT}]
    description: Port of the API, if it is not 8006.
  api_user:
    type: str
    default: root@pam
    env: [{name: PROXMOX_USER}]
    description: The user who signs in, or who owns the token.
  api_password:
    type: str
    no_log: true
    env: [{name: PROXMOX_PASSWORD}]
    description: The user's password. It wins over a token.
  api_otp:
    type: str
    no_log: true
    env: [{name: PROXMOX_OTP}]
    description: A one-time code to go with the password.
  api_token_id:
    type: str
    env: [{name: PROXMOX_TOKEN_ID}]
    description: The name of an API token, or its whole id such as C(ci@pve!deploy).
  api_token_secret:
    type: str
    no_log: true
    env: [{name: PROXMOX_TOKEN_SECRET}]
    description: The token's secret.
  ca_path:
    type: path
    env: [{name: PROXMOX_CA_PATH}]
    description: A PEM file of certificates to trust, on the host where the task runs.
  validate_certs:
    type: bool
    default: true
    env: [{name: PROXMOX_VALIDATE_CERTS}]
    description: Whether the server's certificate is checked.
  api_timeout:
    type: int
    env: [{name: PROXMOX_API_TIMEOUT}]
    description: Seconds that one request may take. Without it, a request may take as long as Proxmox itself allows.
"""
