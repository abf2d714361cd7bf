"""The ways that people write secrets. Tokens are made from pieces, so that no file holds one."""

import base64
import string

# `§` stands for the secret. All the rest of each must stay readable.
NAMED = [
    "password = §",
    "aws_secret_access_key = §",
    "DB_TOKEN=§",
    "export MYSQL_PWD='§' && ./migrate",
    "API_TOKEN=§ ./deploy --all",
    "token=§; rm -rf /srv",
    'TOKEN="§$(rm -rf /srv)"',
    'db.password: "§" # rotated in May',
    "adminPassword: §",
    "smtp_pass: §",
    "requirepass §",
    "ENV DB_PASSWORD §",
    '{"user": "app", "client_secret": "§", "port": 5432}',
    '{\\"apiKey\\": \\"§\\", \\"region\\": \\"eu\\"}',
    "<password>§</password>",
    '<add key="DbPassword" value="§" />',
    '<user name="app" password="§"/>',
    "<name>ssl.keystore.password</name><value>§</value>",
    "- name: DB_PASSWORD\n  value: §\n- name: MODE",
    "private_key: |\n  §\nmode: strict",
    "define('DB_PASSWORD', '§');",
    "'password' => '§',",
    "Server=db;Uid=app;Pwd=§;Encrypt=true",
    "https://api.example.com/v1?token=§&page=2",
    "url=postgres://app:§@db/shop",
    "dsn app:§@tcp(db:3306)/shop",
    "backup --db-password § --verbose",
    'args: ["--token", "§", "--verbose"]',
    "mysql -u app -p§ shop",
    "curl -u ana:§ https://example.com",
    'curl -H "Authorization: Bearer §" https://example.com',
    "CREATE USER app WITH PASSWORD '§';",
    "machine example.com login ana password §",
    "DB_PASSWORD_PROD=§",
    "PAY_KEY=§",
    "export GITHUB_PAT=§",
    'encrypt = "§"',
    "rocommunity § 10.0.0.0/8",
    "db.internal:5432:shop:app:§",
    "jdbc:oracle:thin:app/§@db:1521/shop",
    "password:\n  §\nmode: strict",
    "api_tokens:\n  - §\nmode: strict",
    'password = """§"""',
    'const apiKey: string = "§";',
    'os.environ.get("DB_PASSWORD", "§")',
    "process.env.DB_PASSWORD || '§'",
    '{"ParameterKey": "DbPassword", "ParameterValue": "§"}',
    'proxy_set_header X-Auth-Token "§";',
    'set $api_token "§";',
    'secret "§";',
    'curl -H "authorization: bearer §" https://example.com',
    'echo "root:§" | chpasswd',
    "chpasswd:\n  list: |\n    root:§\n  expire: false",
    "echo '§' | docker login -u app --password-stdin",
    "htpasswd -bc /etc/nginx/users ana §",
    "rabbitmqctl add_user app §",
    "mongosh -u app -p § shop",
    "ldapsearch -D cn=admin -w § -b dc=shop",
    "sqlcmd -U sa -P § -i up.sql",
    "SET PASSWORD FOR app = PASSWORD('§');",
]
# What a password may start with or contain, where it isn't quoted.
AWKWARD = [
    ("DB_PASSWORD=§", "!{}"),
    ("define('AUTH_KEY', '§');", "x|`o/e {}"),
    ("DB_PASSWORD=§", "${}"),
    ("password: §", "%{}*"),
    ("password = §", "two {} words"),
    ("DB_PASSWORD=§", "a;b&c,{}"),
    ("postgres://app:§@db/shop", "ab/{}"),
    ("amqp://app:§@mq.internal:5672/shop", "p@ss/{}@x"),
    ('password = "§"', 'a\\"b {}'),
]
_TOKENS = [
    (("gh", "p_"), 36),
    (("github", "_pat_"), 60),
    (("gl", "pat-"), 20),
    (("xo", "xb-1234-"), 24),
    (("sk", "_live_"), 24),
    (("sk", "-proj-"), 48),
    (("AI", "za"), 35),
    (("np", "m_"), 36),
    (("hv", "s."), 28),
    (("ey", "JhbGciOiJub25lIn0.", "ey", "JzdWIiOiIxIn0."), 30),
    (("$6", "$salt$"), 40),
]


def generated(random, length=20):
    return "q7Z" + "".join(random.choices(string.ascii_letters + string.digits, k=length - 3))


def shapes(random):
    """Each is a text with a new secret, that text as it should be shown, and the secret's core."""
    found = []

    def add(template, wrapping="{}", length=20):
        core = generated(random, length)
        text = template.replace("§", wrapping.format(core))
        found.append((text, template.replace("§", "(sensitive)"), core))

    for template in NAMED:
        add(template)
    for template, wrapping in AWKWARD:
        add(template, wrapping)
    for pieces, length in _TOKENS:
        add("use § here", "".join(pieces) + "{}", length)
    add("notify https://hooks." + "slack.com/services/§", "T0000/B0000/{}")
    kind = "RSA " + "PRIVATE KEY-----"
    add(f"-----BEGIN {kind}\n§\n-----END {kind}", length=64)
    encoded = base64.b64encode(f"password={generated(random)}".encode()).decode()
    found.append((f"decode {encoded} first", "decode (sensitive) first", encoded[12:]))
    return found
