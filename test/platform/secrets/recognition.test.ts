import fs from 'node:fs';
import fc from 'fast-check';
import { failureSignatureOf } from '../../../src/features/batch/checks/failure-groups';
import { redacted, RedactingStream } from '../../../src/platform/secrets/redaction';
import { secretsUnder } from '../../../src/platform/secrets/secret-files';
import { missedVariables, secretVariablesIn, withheldReminder, without } from '../../../src/platform/secrets/variables';
import { utf16le } from '../../agent/tools/workbench';
import { scratch, until } from '../../support/scratch';
import { githubToken, madeUp, privateKey } from './samples';

const VALUE = madeUp('value');
const PHRASE = 'purple-otter-sings';

describe('variables', () => {
  test.each([
    ['DEPLOY_TOKEN', PHRASE],
    ['PGPASSWORD', 'Tr0ub4dor&3'],
    ['MYSQL_PWD', PHRASE],
    ['SECRET_KEY_BASE', PHRASE],
    ['STRIPE_KEY_2', PHRASE],
    ['npm_config__authToken', PHRASE],
    ['AWS_SECRET_ACCESS_KEY', `/${madeUp('aws', 39)}`],
    ['JWT_SECRET', 'my-super-secret-value'],
    ['MAILER', VALUE],
    ['TOKEN_GITHUB', 'a1b2c3d4e5f6a7b8'],
    ['DB_PASSWORD_PROD', PHRASE],
    ['DB_PASSWORD_REPLICA', 'Summer!2024x'],
    ['DB_PASSWORD_REPLICA', PHRASE],
    ['DB_PWD_BILLING', 'Summer2024'],
    ['PASSWORD_DB', 'Tr0ub4dor&3'],
    ['SECRET_KEY_DJANGO', 'django-insecure-k#2x$v!9@q'],
    ['SMTP_PASS', 'Tr0ub$(dor&3x'],
    ['SMTP_PASS', 'Tr0ub${dor&3x'],
    ['SMTP_PASS', 'Tr0ub{{dor<%3x'],
    ['SMTP_PASS', 'Tr0ub$(dor)&3x'],
    ['RELEASE_COOKIE', PHRASE],
    ['SLACK_WEBHOOK_URL', `https://chat.internal/hooks/${VALUE}`],
    ['GH', githubToken('gh')],
  ])('%s is withheld and masked', (name, value) => {
    const { names, secrets } = secretVariablesIn({ [name]: value });
    expect(names).toEqual([name]);
    expect(redacted(`it is ${value}.`, secrets)).toBe(`it is [redacted ${name.toUpperCase()}].`);
  });

  test.each([
    ['DATABASE_URL', `postgres://shop:${PHRASE}@db/shop`],
    ['HTTPS_PROXY', `http://me:${PHRASE}@proxy:3128`],
    ['MAVEN_OPTS', `-Xmx2g -Dhttp.proxyPassword=${PHRASE}`],
    ['CONNECTION', `Server=db;Pwd=${PHRASE};Pooling=true`],
  ])('of %s, only the password is masked', (name, value) => {
    const { names, secrets } = secretVariablesIn({ [name]: value });
    expect(names).toEqual([name]);
    expect(redacted(`${value} ${PHRASE}`, secrets)).toBe(`${value} ${PHRASE}`.replaceAll(PHRASE, `[redacted ${name}]`));
  });

  test('ordinary ones are neither', () => {
    const env = {
      PORT: '3000',
      PASSWORD_MIN_LENGTH: '8',
      PASSWORD_RULE: '^(?=.*[A-Z]).{8,}$',
      PASSWORD_RESET_FROM: 'no-reply2@shop.example',
      PASSWORD_HASHER: 'Argon2id',
      SECRET_NAME: 'prod/db-v2',
      KEY_PREFIX: 'app:v1:',
      KEY_SCAN: 'session:*:v1',
      BASE: 'docker://registry:5000/alpine:3.18@sha256:0a1b',
      PREVIEW: 'http://localhost:3000?email=a@b.com',
      CLIENT: 'http://web:3000/@vite/client',
      SOURCE: 'ssh://git@host:org/repo@v1',
      REPLICA_URL: 'postgres://app:postgres@db/shop?owner=a@b.com',
      NODE_ENV: 'development',
      PWD: '/srv/shop',
      OLDPWD: '/srv',
      TOKENIZERS_PARALLELISM: 'false',
      MAX_TOKENS: '100000',
      SSH_AUTH_SOCK: `/tmp/ssh-${madeUp('sock')}/agent.1`,
      SSH_ASKPASS: 'ksshaskpass',
      XAUTHORITY: '/run/user/1000/xauth',
      GIT_AUTHOR_NAME: 'Ada Lovelace',
      GIT_CONFIG_KEY_0: 'safe.directory',
      GITHUB_SHA: '3a4c2c5f5e109e3578ad78942f222e4823a8a957',
      GOOGLE_APPLICATION_CREDENTIALS: '/home/ada/key.json',
      PASSWORD_STORE_DIR: 'store',
      TOKEN_URL: 'https://login.example/token',
      JWT_EXPIRES_IN: '7d',
      USE_AUTH: 'true',
      TOKEN_STORAGE: 'localStorage',
      PASSWORD_RESET_SUBJECT: 'Choose a new password',
      WEBHOOK_URL: 'http://localhost:3000/hooks/stripe',
      CACHE_KEY: 'node-modules-v2',
      NEXT_PUBLIC_MAPS_KEY: VALUE,
      TERM_SESSION_ID: madeUp('term'),
      MODEL: 'Meta-Llama-3.1-8B-Instruct-Q4_K_M',
      HANDLER: 'OAuth2AccessTokenResponseClient',
      DATABASE_URL: 'postgres://postgres:postgres@localhost:5432/shop',
      HTTPS_PROXY: 'http://proxy:3128',
    };
    expect(secretVariablesIn(env)).toEqual({ names: [], secrets: [] });
  });

  test.each([
    'postgres',
    'test',
    'changeme',
    'password123',
    'your-api-key-here',
    'dev-secret',
    '<password>',
    '${OTHER}',
    'shop-${STAGE:-dev}-1',
    '$(pass show shop/db)',
    '{{ vault_db }}-1',
  ])('the password %s masks nothing', (value) => expect(secretVariablesIn({ DB_PASSWORD: value }).secrets).toEqual([]));

  test('a password that is a word is masked only beside its name', () => {
    const { secrets } = secretVariablesIn({ DB_PASSWORD: 'swordfish' });
    expect(redacted('DB_PASSWORD=swordfish, a swordfish', secrets)).toBe(
      'DB_PASSWORD=[redacted DB_PASSWORD], a swordfish',
    );
  });

  test('a copy under another name is withheld too', () => {
    expect(secretVariablesIn({ API_TOKEN: PHRASE, FLAGS: `--login ${PHRASE}` }).names).toEqual(['API_TOKEN', 'FLAGS']);
  });

  test("git's numbered settings stay complete", () => {
    const env = {
      GIT_CONFIG_COUNT: '1',
      GIT_CONFIG_KEY_0: 'http.extraHeader',
      GIT_CONFIG_VALUE_0: `Authorization: Bearer ${VALUE}`,
    };
    expect(without(env, secretVariablesIn(env).names)).toEqual({
      ...env,
      GIT_CONFIG_KEY_0: 'longhaul.withheld',
      GIT_CONFIG_VALUE_0: '',
    });
  });

  test('the note about them makes no two failures alike', () => {
    const likeness = (log: string) =>
      failureSignatureOf({
        item: 'a',
        status: 'failed',
        reason: 'It failed.',
        log: `${log}\n[${withheldReminder(['A_TOKEN'])}]\n`,
      });
    expect(likeness('one is odd')).not.toBe(likeness('two is even'));
  });

  test.each([
    ['echo $NPM_TOKEN', undefined, ['NPM_TOKEN']],
    ['npm ci', 'Failed to replace env in config: ${NPM_TOKEN}', ['NPM_TOKEN']],
    ['./deploy', 'HTTP 401', ['NPM_TOKEN', 'API_KEY']],
    ['npm test', 'expected 2, got 3\n at a.js:401:7\n at b.js:7:403', []],
    ['grep -r API_KEY src', undefined, []],
    ['API_KEY=stub; echo $API_KEY', undefined, []],
  ])('`%s`, failing with %j, has missed %j', (script, failure, missed) => {
    expect(missedVariables(['NPM_TOKEN', 'API_KEY'], script, failure)).toEqual(missed);
  });
});

describe('shapes', () => {
  const TOKENS = [
    githubToken('a'),
    `sk-ant-api03-${madeUp('b', 60)}`,
    `sk-proj-${madeUp('c', 48)}`,
    `sk_live_${madeUp('d')}`,
    `AKIA${madeUp('e', 16).toUpperCase()}`,
    `xoxb-1234567890-${madeUp('f')}`,
    `eyJ${madeUp('g')}.eyJ${madeUp('h')}.${madeUp('i', 43)}`,
  ];

  test.each(TOKENS)('%s is masked wherever it stands', (token) => {
    for (const before of ['', '"', '-', '\\n', '\x1b[31m', 'https://'])
      expect(redacted(`${before}${token} `, []).replace(/\[redacted \w+\]/, '#')).toBe(`${before}# `);
  });

  test('so are a password in a URL, a header, and a random value under the name of a secret', () => {
    const text = `redis://:p%40ss-${PHRASE}@cache Authorization: Bearer ${VALUE} APP_SECRET="${VALUE}"`;
    expect(redacted(text, [])).toBe(
      'redis://:[redacted URL_PASSWORD]@cache Authorization: Bearer [redacted AUTHORIZATION] APP_SECRET="[redacted APP_SECRET]"',
    );
  });

  test('each line of a private key is masked: in a file, a diff, JSON and source', () => {
    const { pem, lines } = privateKey();
    const forms = [
      pem,
      pem.replaceAll('\n', '\r\n'),
      pem.replace(/^/gm, '-'),
      JSON.stringify(pem),
      pem.replace(/.+/g, '  "$&\\n" +'),
    ];
    for (const form of forms) {
      const masked = redacted(`${form}\nafter`, []);
      expect(masked.match(/\[redacted PRIVATE_KEY\]/g)).toHaveLength(lines.length);
      expect(masked.split('\n')).toHaveLength(form.split('\n').length + 1);
      expect(masked).toMatch(/END PRIVATE KEY[^]*after$/);
    }
  });

  test('ordinary source and a lock file are left alone', () => {
    const source = [
      'const url = `postgres://${user}:${password}@${host}/db`; // or postgres://user:pass@localhost',
      'git@github.com:org/repo.git ssh://git@host:22/repo http://localhost:3000/@vite/client',
      'docker://alpine:3.18@sha256:0a1b http://localhost:3000?email=a@b.com https://shop.example:8443#to=a@b.com',
      'class="sk-folding-cube-container-2" task-runner-configuration-version-20240101',
      'GITHUB_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx API_KEY=process.env.SOME_API_KEY',
      "if (text.startsWith('-----BEGIN RSA PRIVATE KEY-----')) return parse(text);",
      fs.readFileSync('package-lock.json', 'utf8'),
    ].join('\n');
    expect(redacted(source, []) === source).toBe(true);
  });

  test('a stream masks them wherever its pieces end', () => {
    const { pem, lines } = privateKey();
    const text = `${TOKENS.join(' ')}\n${pem}https://me:${PHRASE}@host APP_SECRET=${VALUE}`;
    const whole = redacted(text, []).match(/\[redacted \w+\]/g);
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 300 }), (size) => {
        const stream = new RedactingStream([]);
        const pieces = text.match(new RegExp(`[^]{1,${size}}`, 'g')) ?? [];
        const masked = pieces.map((piece) => stream.add(piece)).join('') + stream.end();
        expect(masked.match(/\[redacted \w+\]/g)).toEqual(whole);
        for (const secret of [...TOKENS, ...lines, PHRASE, VALUE]) expect(masked).not.toContain(secret.slice(-8));
      }),
      { numRuns: 30 },
    );
  });

  test('a stream holds back no ordinary line that is unfinished', () => {
    for (const line of ['Listening on http://localhost:3000', '....', 'ready', 'PORT=3000'])
      expect(new RedactingStream([]).add(line)).toBe(line);
  });
});

describe('files', () => {
  const maskedWith = (files: Record<string, string | Buffer>, text: string) =>
    redacted(text, secretsUnder(scratch(files).dir));

  test.each<[string, string | Buffer]>([
    ['.env', `\uFEFFDB_PASSWORD=${PHRASE}\r\nPORT=3000\r\n`],
    ['.env', utf16le(`DB_PASSWORD=${PHRASE}\r\n`)],
    ['.env', `PORT=3000\rDB_PASSWORD=${PHRASE}\r`],
    ['.env', `export DB_PASSWORD = "${PHRASE}" # rotated\n`],
    ['.env', `DB_PASSWORD='${PHRASE}'`],
    ['.env', `DB_PASSWORD=${PHRASE}   # rotated`],
    ['.env', `# DB_PASSWORD=${PHRASE}`],
    ['.env', `NOTE="it's\nlong"\nSIGNING_SECRET="first line of it\n${PHRASE}\n"\n`],
    ['apps/web/.env.local', `URL=mysql://app:${PHRASE}@db/app`],
    ['deploy/prod.env', `api_key: ${PHRASE}`],
    ['.npmrc', `//registry.example/:_authToken=${PHRASE}`],
    ['.netrc', `machine a login b password ${PHRASE}`],
    ['secrets.json', JSON.stringify({ db: { password: PHRASE } })],
    ['credentials.json', JSON.stringify({ clientSecret: PHRASE, other: 1 }, null, 2)],
    ['services/messages/prod.env', `DB_PASSWORD=${PHRASE}`],
    ['services/messages/app/secrets.yaml', `password: ${PHRASE}`],
    ['services/messages/db/secrets.yaml', `password: ${PHRASE}`],
    ['auth.json', `{"http-basic": {"repo.example": {"username": "ada", "password": "${PHRASE}"}}}`],
    ['services/messages/auth.json', JSON.stringify({ bearer: { 'repo.example': PHRASE } }, null, 2)],
    ['terraform.tfvars', `db_password = "${PHRASE}"`],
  ])('%s with %j', (name, content) => {
    expect(maskedWith({ [name]: content }, `<${PHRASE}> 3000`)).toMatch(/^<\[redacted \w+\]> 3000$/);
  });

  test.each([
    ['mongodb://app:', 'pa(ss)W0rd99', '@db/x'],
    ['redis://:', 'ab/Cd9Xy2Lm8Qz7Rt', '@db:6379'],
    ['redis://:', '12/Cd9@Xy2[Lm8', '@db:6379,redis://cache:6379'],
    ['postgres://app@server:', 'pa(ss)W0rd99', '@db/x?owner=a@b.com'],
  ])('in a value, the password of %s%s%s is masked whole', (before, password, after) => {
    const line = `STORE_URL=${before}${password}${after}`;
    const mask = '[redacted STORE_URL]';
    expect(maskedWith({ '.env': line }, `${line} ${password}`)).toBe(`STORE_URL=${before}${mask}${after} ${mask}`);
  });

  test('a phrase that could be a label is masked after its name', () => {
    const line = 'smtp_password: "abcd efgh ijkl mnop"';
    expect(maskedWith({ 'secrets.yaml': line }, line)).toBe('smtp_password: "[redacted SMTP_PASSWORD]"');
  });

  test.each([
    ['AUTH_COOKIE', 'access_token'],
    ['SESSION_COOKIE', 'next-auth.session-token'],
    ['REFRESH_TOKEN', 'refreshToken'],
  ])('%s=%s leaves that word in source', (name, value) => {
    const source = `cookies.get('${value}')`;
    expect(maskedWith({ '.env': `${name}=${value}` }, source)).toBe(source);
  });

  test("what is ordinary, published in a template, or also the project's name is not masked", () => {
    const env =
      'PORT=3000\nNODE_ENV=development\nDB_PASSWORD=postgres\nDB_NAME=bookshop_2024\nROOT_PASSWORD=bookshop_2024\n';
    const example = `JWT_SECRET=${PHRASE}\n`;
    const files = { '.env': env + example, '.env.example': `${example}OTHER_TOKEN=orange-heron-dances\n` };
    const text = Object.values(files).join('');
    expect(maskedWith(files, text)).toBe(text);
  });

  test('labels, and the names of secrets that are kept elsewhere, are not masked', () => {
    const files = {
      '.env': 'AUTH_TOKEN_KEY=access_token\n',
      'locales/de/credentials.json': JSON.stringify({ password: 'Zugangs-Passwort' }),
      'messages/pt-BR.secrets.json': JSON.stringify({ password: 'Zugangs-Passwort' }),
      'i18n/auth.json': JSON.stringify({ password: 'Zugangs-Passwort' }),
      'public/de/auth.json': JSON.stringify({ password: 'Zugangs-Passwort' }),
      'k8s/secrets.yaml': 'secretKey: DB_PASSWORD\nkey: database-password\ntoken: Paste it here\n',
    };
    const text = 'access_token Zugangs-Passwort DB_PASSWORD database-password Paste it here';
    expect(maskedWith(files, text)).toBe(text);
  });

  test('a file counts once it appears, and a value stays masked when it has gone', () => {
    const folder = scratch({ 'apps/web/index.js': '' });
    const masked = () => redacted(`${PHRASE} ${VALUE}`, secretsUnder(folder.dir));
    expect(masked()).toBe(`${PHRASE} ${VALUE}`);
    folder.write('apps/web/.env.local', `A_TOKEN=${PHRASE}`);
    expect(masked()).toBe(`[redacted A_TOKEN] ${VALUE}`);
    folder.write('apps/web/.env.local', `MAILER=${VALUE}`);
    expect(masked()).toBe('[redacted A_TOKEN] [redacted MAILER]');
  });

  test('a folder that is renamed has its files read again, and its new ones found', async () => {
    const folder = scratch({ 'one/apps/.env': `A_TOKEN=${PHRASE}`, 'one/lib/a': '' });
    // Only then is a folder's listing kept.
    await until('old folders', () => Date.now() - fs.statSync(folder.path('one/lib')).ctimeMs > 100);
    secretsUnder(folder.path('one'));
    fs.renameSync(folder.path('one'), folder.path('two'));
    folder.write('two/lib/.env', `B_TOKEN=${VALUE}`);

    const secrets = secretsUnder(folder.path('two'));

    expect(redacted(`${PHRASE} ${VALUE}`, secrets)).toBe('[redacted A_TOKEN] [redacted B_TOKEN]');
  });

  test('a folder that is renamed just as it is listed is not remembered as empty', async () => {
    const folder = scratch({ 'one/apps/.env': `A_TOKEN=${PHRASE}` });
    await until('old folders', () => Date.now() - fs.statSync(folder.path('one/apps')).ctimeMs > 100);
    const { readdirSync } = fs;
    const listing = jest.spyOn(fs, 'readdirSync').mockImplementation((name, options) => {
      if (name === folder.path('one/apps')) fs.renameSync(folder.path('one'), folder.path('two'));
      return readdirSync(name, options);
    });
    secretsUnder(folder.path('one'));
    listing.mockRestore();

    expect(redacted(PHRASE, secretsUnder(folder.path('two')))).toBe('[redacted A_TOKEN]');
  });

  test("the repository's own counts in a subfolder, and one elsewhere once it is named", () => {
    const repo = scratch({ '.git/HEAD': '', '.env': `A_TOKEN=${PHRASE}`, 'web/a': '' });
    const other = scratch({ '.env': `B_TOKEN=${VALUE}` });
    const secrets = secretsUnder(repo.path('web'), [other.path('.env')]);
    expect(redacted(`${PHRASE} ${VALUE}`, secrets)).toBe('[redacted A_TOKEN] [redacted B_TOKEN]');
  });
});
