// `.env` files and the like: how they are known, and the secrets in one.
import path from 'node:path';
import { isIdentifierName, isLongHex, isRandom } from './heuristics';
import { maskFor, type Secrets } from './redaction';
import { shapesIn } from './shapes';
import { type NamedValue, secretsAmong } from './variables';

const SECRET_FILE = new RegExp(
  `^(?:${[
    /\.env(?:[._-].*)?|.*\.env|\.envrc(?:\..*)?|\.flaskenv|\.dev\.vars(?:\..*)?/,
    /\.npmrc|\.yarnrc\.yml|\.pypirc|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.mcp\.json|settings\.local\.json/,
    /(?:.*[._-])?(?:secrets?|credentials)\.(?:json|ya?ml|toml|ini|properties|txt)|\.?(?:secrets|credentials)/,
    /service[-_]?account.*\.json|client_secret.*\.json|(?:gradle|local|keystore)\.properties|.*\.tfvars/,
    /auth\.(?:json|toml)/,
    /.*\.(?:pem|key|p8|ppk)|id_(?:rsa|dsa|ecdsa|ed25519)/,
  ]
    .map(({ source }) => source)
    .join('|')})$`,
  'i',
);
const TEMPLATE = /[._-](?:example|sample|template|tmpl|tpl|dist|schema)(?:[._-]|$)|^(?:example|sample|template)\./i;
const TRANSLATIONS =
  /\/(?:locales?|i18n|lang|translations|messages)\/((?:[^/]+\/){0,2}[^/.][^/]*)\.(?:json|ya?ml|toml|ini|properties|txt)$/;
/** This name is as common for the texts of a login page as for Composer's logins. */
const LOGIN_TEXTS = /\/(?:locales?|i18n|lang|translations)\/(?:[^/]+\/){0,2}auth\.\w+$/;
const LOCALE = /^([a-z]{2}|fil)(?:[-_](?:[A-Za-z]{2}|[A-Z][a-z]{3}|\d{3})){0,2}$/;
const LANGUAGES = new Intl.DisplayNames('en', { type: 'language', fallback: 'none' });
/** These also hold labels, and the names of secrets that are kept elsewhere. */
const STRUCTURED = /\.(?:json|ya?ml)$/i;
const LABEL = /^[^\d\n]* [^\d\n]*$/;
const OTHER_NAME = /^(?:[A-Z]+(?:_[A-Z]+)+|\w+,)$/;
export const TEMPLATE_NAMES = ['.env.example', '.env.sample', '.env.template', '.env.dist'];

/** A line that has been commented out holds a secret no less. */
const NAME =
  /^[ \t]*(?:[#;]+[ \t]*)?(?:(?:export|set|-)[ \t]+)?(["']?([^\s"'=]{1,200}?)["']?[ \t]*(?:=|:(?=[ \t"']))[ \t]*)/gm;
const QUOTED = /(?:"(?:\\[^]|[^"\\])*"|'[^']*'|`[^`]*`)(?=[ \t,;]*(?:#.*)?$)/my;
const UNQUOTED = /.*/y;
const JSON_FIELD = /("([\w.-]{1,80})":[ \t]*")((?:\\.|[^"\\])*)"/g;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t' };

/** The files that have no names in them, and where each has its passwords. */
const PASSWORDS: readonly (readonly [file: RegExp, password: RegExp])[] = [
  [/netrc$/, /(\bpassword[ \t]+)(\S+)/g],
  [/auth\.json$/, /("[\w.:-]{1,200}"\s*:\s*")(?<="(?:bearer|\w+-oauth|\w+-token)"\s*:\s*\{[^{}]{0,2000})([^"\s]+)/g],
  [/pgpass$/, /^((?:[^:\n]*:){4})(.+)$/gm],
  [/\.key$|(?:secret|credentials)\.txt$/, /^()([\w+/-]{16,}={0,2})$/gm],
];

export function isSecretFile(file: string): boolean {
  const name = path.basename(file);
  return SECRET_FILE.test(name) && !TEMPLATE.test(name) && !isTranslation(file);
}

/** A folder such as `messages` may as well be a service, so a locale must be named too. */
function isTranslation(file: string): boolean {
  if (LOGIN_TEXTS.test(file)) return true;
  if (path.basename(file) === 'auth.json' && isLocale(path.basename(path.dirname(file)))) return true;
  const [, below = ''] = TRANSLATIONS.exec(file) ?? [];
  return below.split(/[/.]|[-_](?=secret|credentials)/).some(isLocale);
}

function isLocale(name: string): boolean {
  const [, language] = LOCALE.exec(name) ?? [];
  return language !== undefined && LANGUAGES.of(language) !== undefined;
}

/** `samples` are the values of a template beside the file, which is published. A random one may be there by mistake. */
export function secretsInFile(file: string, text: string, samples: readonly string[] = []): Secrets {
  const isMadeUp = (value: string): boolean => isRandom(value) || isLongHex(value);
  const isStructured = STRUCTURED.test(file);
  const own = [...assignmentsIn(text), ...passwordsIn(file, text)]
    .filter(({ value }) => isMadeUp(value) || !(samples.includes(value) || (isStructured && OTHER_NAME.test(value))))
    .map((one) => ({ ...one, mayBeLabel: isStructured && LABEL.test(one.value) }));
  const secrets = secretsAmong(own, ({ name, value }) => isLongHex(value) && !isIdentifierName(name));
  // A program may print one line of a key, by which alone it cannot be known.
  const keyLines = shapesIn(text)
    .filter(({ name, start, end }) => name === 'PRIVATE_KEY' && end - start >= 16)
    .map(({ name, start, end }) => ({ form: text.slice(start, end), mask: maskFor(name) }));
  return [...secrets, ...keyLines].map((secret) => ({ ...secret, file }));
}

/** Programs differ on escapes and comments, so a value is given in each way that one may read it, and as it is written. */
export function assignmentsIn(text: string): NamedValue[] {
  const inLines = [...text.matchAll(NAME)].flatMap(({ 0: whole, 1: lead = '', 2: key = '', index }) => {
    // As in `//registry.npmjs.org/:_authToken`.
    const name = key.split(':').at(-1) ?? key;
    QUOTED.lastIndex = UNQUOTED.lastIndex = index + whole.length;
    const [quoted] = QUOTED.exec(text) ?? [];
    if (quoted !== undefined) return readingsOf(name, lead + quoted.charAt(0), quoted.slice(1, -1));
    const [line = ''] = UNQUOTED.exec(text) ?? [];
    const values = [line.replace(/(?:^|\s)#.*/, ''), line.replace(/#.*/, '')].map((value) => value.trim());
    return [...new Set(values)].map((value) => ({ name, value, lead }));
  });
  const inJson = [...text.matchAll(JSON_FIELD)].flatMap(([, lead = '', name = '', value = '']) =>
    readingsOf(name, lead, value),
  );
  return [...inLines, ...inJson];
}

function readingsOf(name: string, lead: string, written: string): NamedValue[] {
  const unescaped = written.replace(/\\(.)/g, (_, char: string) => ESCAPES[char] ?? char);
  return [...new Set([written, unescaped])].map((value) => ({ name, value, lead }));
}

function passwordsIn(file: string, text: string): NamedValue[] {
  const [, pattern] = PASSWORDS.find(([name]) => name.test(file)) ?? [];
  return pattern
    ? [...text.matchAll(pattern)].map(([, lead = '', value = '']) => ({ name: 'SECRET', value, lead }))
    : [];
}
