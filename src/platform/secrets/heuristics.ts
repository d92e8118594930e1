// What a name or a value says about being a secret.
import { anyWordOf } from '../../core/text';

const ANY_SECRET =
  `(?:${anyWordOf('TOKEN SECRET PASSWORD PASSWD PASSPHRASE APIKEY ACCESSKEY SECRETKEY PRIVATEKEY')}|` +
  `(?:^|_)${anyWordOf('KEYS? SECRETS CREDENTIALS? CREDS PASS SSHPASS STOREPASS KEYPASS PASSCODE MNEMONIC')})`;
const QUALIFIER =
  anyWordOf(`PROD PRODUCTION STAGING STAGE DEV DEVELOPMENT TEST LIVE LOCAL CI OLD NEW PREVIOUS BACKUP ADMIN
  RO RW BASE B DATA VALUE JSON PEM`);
const SECRET_NAME = new RegExp(
  `${ANY_SECRET}(?:_${QUALIFIER})*$|_PWD$|` +
    `(?:^|_)${anyWordOf('AUTH AUTHORIZATION AUTH_CONFIG BEARER COOKIE JWT PAT PEPPER PW SALT WEBHOOK')}$`,
);
const MENTIONS_SECRET = new RegExp(`${ANY_SECRET}(?:_|$)|(?:^|_)${anyWordOf('PWD PW SALT PEPPER')}_`);
const PASSWORD = `(?:${anyWordOf('PASSWORD PASSWD PASSPHRASE SECRET_?KEY API_?KEY')}|(?:^|_)${anyWordOf('PASS PWD PW')})_`;
const MENTIONS_PASSWORD = new RegExp(PASSWORD);
/** The last word says what the password opens. */
const PASSWORD_FOR = new RegExp(
  `${PASSWORD}${anyWordOf(`REPLICA PRIMARY SECONDARY MASTER ROOT READONLY READER WRITER DB DATABASE POSTGRES MYSQL MONGO
    REDIS SMTP`)}$`,
);
/** As often the key of a map as that of a lock. */
const VAGUE_KEY = /(?<!API|SECRET|PRIVATE|ACCESS|DEPLOY|SIGNING|ENCRYPTION|MASTER|LICENSE)_KEY$|^KEY$/;
/** More often the name of a cookie than its content. Erlang's is a password. */
const COOKIE = /(?<!ERLANG_|RELEASE_)COOKIE$/;
/** A key that opens nothing. */
const OTHER_KEY = new RegExp(
  `(?:^|_)${anyWordOf(`PUBLIC PUB PUBLISHABLE SITE SORT PARTITION FOREIGN RANGE CACHE OBJECT ROUTING
    PROJECT ISSUE CONFIG GPG IDEMPOTENCY STARSHIP HOT`)}_KEYS?$|(?:^|_)PUBLIC_.*KEY$`,
);
/** The last word of a name that only says something about a secret. */
const ABOUT = new RegExp(
  `_${anyWordOf(`FILE PATH DIR FOLDER HOME SOCK SOCKET URL URI ENDPOINT HOST PORT ID NAME USER USERNAME EMAIL ARN REGION TYPE
    MODE METHOD FORMAT ALGORITHM ALG PROVIDER BACKEND STORE HELPER COMMAND CMD HEADER PREFIX FIELD LENGTH SIZE LIMIT COUNT
    ROUNDS TTL TIMEOUT LIFETIME EXPIRY EXPIRES EXPIRES_IN EXPIRATION SECONDS MINUTES HOURS DAYS MS ENABLED DISABLED
    REQUIRED VERSION ISSUER AUDIENCE SCOPES? POLICY ALIAS REGEXP? PATTERN CHARS CHARACTERS CHARSET SYMBOLS TEMPLATE
    SUBJECT MESSAGE LABEL NAMESPACE HASHER ENCODER`)}$`,
);
const SECRET_ANYWAY = /ACCESS_KEY_ID$|SECRET_ID$|WEBHOOK_URL$|^(?:BW|OP)_SESSION/;
/** These hold what looks random, and is no secret. */
const IDENTIFIER = new RegExp(
  `(?:^|_)${anyWordOf(`ID UUID GUID SID SHA REV REVISION COMMIT HASH DIGEST CHECKSUM FINGERPRINT SIGNATURE ADDRESS TAG REF
    BRANCH MODEL IMAGE BUCKET PUBLIC PUBLISHABLE`)}(?:_|$)|^_|^(?:DIRENV|LONGHAUL|NIX|XDG)_`,
);

const TOKEN_LIKE = /^(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{12,}$/;
const WITH_SYMBOL = /^(?=.*[A-Za-z].*[A-Za-z])(?=.*[!@#$%^&*?~])\S{8,}$/;
const MIXED = /^(?=.*[A-Z])(?=.*[a-z])(?=.*\d)\S{8,}$/;
/** An address, a URL, a route, a regular expression or a glob. */
const NOTATION =
  /^[a-z\d._+-]+@[a-z\d.-]+\.[a-z]{2,}$|:\/\/|^\/[a-z-]+[/?]|^\^.*\$$|\(\?[=:!]|\[(?:a-z|A-Z|0-9)|[:/]\*|^\*\./;
const WORDS = /^_{0,2}[A-Za-z]{1,12}(?:[-_.][A-Za-z]{1,12}){0,3}$/;
/** What source calls a secret, such as `access_token` or `X-Api-Key`. */
const TERM = new RegExp(
  `^(?:${anyWordOf(`x access refresh id auth authorization session csrf xsrf jwt bearer oauth api client user token key secret
    password cookie credentials`)}[-_.]?){1,4}$`,
  'i',
);
const TWO_WORDS = /^[a-z]{1,15}[-_./:A-Z][a-z]{1,15}$/;
const SWITCH = /^(?:true|false|yes|no|on|off|none|null|undefined|\d{0,3}(?:ms|[smhd])?)$/i;
const PATH = /^(?:~|\.{1,2})\/|^\/\.?[A-Z]?[a-z]+\/|^[\w./-]+\.(?:pem|key|json|p8|p12|pfx|jks|crt|txt)$/;
const PLAIN_URL = /^https?:\/\/(?!.*(?:[A-Za-z\d]{16}|[a-f\d-]{32}))[^@?]*$/;
/** It says where the secret comes from. */
const REFERENCE =
  /^(?:\$[A-Z_][A-Z_\d]*$|\$[a-z_]+$|<.*>$|\[.*\]$|\$?\{.*\}$|\$\(.*\)$|\$\([a-z./-]+(?:\s|$)|%\w+%?$|%\(\w+\)s$|op:\/\/)/;
const SUBSTITUTION = /\$\{[A-Za-z_][\w.]*(?:[:?+[(-][^}]*)?\}|\$\([\w./<-]+(?:\s[^)]*)?\)|\$?\{\{.*?\}\}|<%.*?%>/g;
const FILL_ME_IN =
  /(?<![a-z\d])(?:your|example|placeholder|todo|redacted)(?![a-z\d])|change[-_ ]?(?:me|this|it|in)|replace[-_ ]?(?:me|this|with)|x{5}|\*{3}|\.{3}|^[\W_]+$/i;
const STAND_INS = 'test testing dev development local dummy fake mock sample demo default insecure unsafe not foo bar';
const USUAL_WORDS =
  anyWordOf(`${STAND_INS} password passwd pass pwd pw secret token key api jwt auth app db my a the real user
  username admin root guest postgres postgresql mysql mariadb mongo redis rabbitmq minio minioadmin elastic docker baz abc
  qwerty hunter empty unset sk`);
const DIGITS = String.raw`(?:[-_]?(?:\d{1,3}|1234\d{0,6}))?!?`;
const USUAL = new RegExp(`^(?:my|some)?${USUAL_WORDS}?${DIGITS}$`, 'i');
const USUAL_PHRASE = new RegExp(`^(?=.*${anyWordOf(STAND_INS)})(?:${USUAL_WORDS}[-_. ]?){2,6}${DIGITS}$`, 'i');

/** Any name in the style of an environment variable: `_authToken` is `AUTH_TOKEN`. */
function normalised(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .toUpperCase()
    .replace(/[^A-Z\d]+/g, '_')
    .replace(/^_|[_\d]+$/g, '');
}

/** A name such as `TOKEN_STORAGE` or `TOKEN_GITHUB` could be either, and then the value decides. */
export function isSecretName(written: string, value = ''): boolean {
  const name = normalised(written);
  if (SECRET_ANYWAY.test(name)) return true;
  if (ABOUT.test(name) || OTHER_KEY.test(name)) return false;
  if (SECRET_NAME.test(name) || PASSWORD_FOR.test(name)) return true;
  if (!MENTIONS_SECRET.test(name) || IDENTIFIER.test(name)) return false;
  if (TOKEN_LIKE.test(value)) return true;
  return !NOTATION.test(value) && (WITH_SYMBOL.test(value) || (MENTIONS_PASSWORD.test(name) && MIXED.test(value)));
}

/** Whether the name explains a value that looks random. */
export function isIdentifierName(name: string): boolean {
  return [IDENTIFIER, ABOUT, OTHER_KEY].some((kind) => kind.test(name) || kind.test(normalised(name)));
}

/** A switch, a path or a plain URL, which is no secret under any name. */
export function isSetting(value: string): boolean {
  return [SWITCH, PATH, PLAIN_URL].some((kind) => kind.test(value));
}

/** Such as `postgres`, `changeme` or `${DB_PASSWORD}`. */
export function isSampleValue(value: string): boolean {
  if (REFERENCE.test(value)) return true;
  // A password may hold by chance what looks like a substitution.
  const literal = value.replace(SUBSTITUTION, '');
  if (literal !== value && !(MIXED.test(literal) && WITH_SYMBOL.test(literal))) return true;
  return !isRandom(value) && [FILL_ME_IN, USUAL, USUAL_PHRASE].some((kind) => kind.test(value));
}

/** Whether ordinary source and output would not hold it by chance, as they would a word or a number. */
export function isDistinctive(name: string, value: string): boolean {
  if (VAGUE_KEY.test(normalised(name)) && TWO_WORDS.test(value)) return false;
  if (TERM.test(value) || (COOKIE.test(normalised(name)) && WORDS.test(value))) return false;
  if (/^\d+$/.test(value)) return value.length >= 8;
  if (/^[A-Z]?[a-z]+$/.test(value)) return value.length >= 15;
  return value.length >= (/^[A-Z]?[a-z_. -]+$/.test(value) ? 12 : 7);
}

/** One word, in which capitals, small letters and digits take turns as they do in no name. */
export function isRandom(value: string): boolean {
  if (!/^[\w+/=.~-]{16,}$/.test(value)) return false;
  return (value.match(/[A-Za-z\d]{14,}/g) ?? []).some((run) => {
    const turns = run.match(/[A-Z]+|[a-z]+|\d+/g) ?? [];
    const inWords = (run.match(/[A-Z]?[a-z]{3,}/g) ?? []).join('').length;
    return (
      [/[A-Z]/, /[a-z]/, /\d/].every((kind) => kind.test(run)) &&
      turns.length >= run.length * 0.4 &&
      inWords < run.length * 0.7
    );
  });
}

/** It may as well be a hash or an id, so it counts only together with a name or a place. */
export function isLongHex(value: string): boolean {
  return /^(?=.*[a-f])(?=.*[1-9])[a-f\d-]{32,}$/i.test(value);
}

/** As a machine makes up a key or a token. */
export const isGenerated = (value: string): boolean => isRandom(value) || isLongHex(value);
