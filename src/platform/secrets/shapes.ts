// Secrets that say what they are, and so are found even if no variable or file is known to hold them.
import { isGenerated, isSampleValue, isSecretName } from './heuristics';

interface SecretShape {
  readonly start: number;
  readonly end: number;
  readonly name: string;
}

const TOKENS: readonly (readonly [name: string, prefix: RegExp, rest: RegExp])[] = [
  ['API_KEY', /sk-ant-/, /[\w-]{20,}/],
  ['API_KEY', /sk-/, /(?=[\w-]{0,200}\d)(?=[\w-]{0,80}[A-Za-z\d]{16})[\w-]{20,}/],
  ['API_KEY', /(?:gsk_|xai-|pplx-|lin_api_|sb_secret_|PMAK-)/, /(?=[\w-]{0,80}\d)[A-Za-z\d]{24}[\w-]*/],
  ['STRIPE_KEY', /(?:[sr]k_(?:live|test)_|whsec_)/, /[A-Za-z\d]{16,}/],
  ['GOOGLE_KEY', /(?:AIza|ya29\.|GOCSPX-)/, /[\w-]{28,}/],
  ['AWS_KEY', /(?:AKIA|ASIA)/, /[A-Z\d]{16}\b/],
  ['GITHUB_TOKEN', /(?:gh[pousr]_|github_pat_)/, /[A-Za-z\d]{16}\w*/],
  ['GITLAB_TOKEN', /gl(?:pat|rt|dt|ptt)-/, /[\w-]{20,}/],
  ['SLACK_TOKEN', /(?:xox[abeprs]|xapp)-/, /(?=[\w-]{0,80}\d)[\w-]{16,}/],
  ['SLACK_WEBHOOK', /hooks\.slack\.com\/services\//, /T\w+\/B\w+\/\w+/],
  ['NPM_TOKEN', /npm_/, /[A-Za-z\d]{30,}/],
  ['PYPI_TOKEN', /pypi-AgE/, /[\w-]{16,}/],
  ['SENDGRID_KEY', /SG\./, /[\w-]{22}\.[\w-]{43}/],
  ['ACCESS_TOKEN', /(?:hf_|shp(?:at|ca|pa|ss)_|do[opr]_v1_|sbp_|hvs\.)/, /[A-Za-z\d]{30}[\w-]*/],
  ['ACCESS_TOKEN', /dckr_pat_/, /[\w-]{20,}/],
  ['PRIVATE_KEY', /AGE-SECRET-KEY-1/, /[A-Z\d]{40,}/],
  ['JWT', /eyJ/, /[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}/],
];

/** The start of a word, which may follow an escaped line break, a colour or a diff's minus sign. */
const WORD_START = String.raw`(?<=^|\W|\\[nrt]|\[[\d;]{0,12}m|%3D)(?<!\w-)`;
const PREFIXES = `(?:${TOKENS.map(([, prefix]) => prefix.source).join('|')})`;
const PREFIX = new RegExp(PREFIXES, 'g');
const WHOLE_TOKENS = TOKENS.map(
  ([name, prefix, rest]) => [name, new RegExp(WORD_START + prefix.source + rest.source, 'y')] as const,
);
const SAMPLE_TOKEN = /x{6}|X{6}|0{10}|example|EXAMPLE|your[-_]|YOUR[-_]|placeholder/;

const IN_URL = /:\/\/([^\s/:@?#'"`<>]{0,200})(?::([^\s/'"`<>\\]{1,300}))?@(?=[\w[$])(?!sha\d{3}:)/g;
/** A value is known to be no source, so there a password may hold almost anything, and runs to the last `@`. */
const IN_URL_VALUE = /(:\/\/([^\s/:?#"[]{0,200}):)((?:(?!:\/\/)[^\s"]){1,300})@(?=[\w[$])(?!sha\d{3}:)/g;
/** After this, an `@` is part of a path or a query. */
const HOST_AND_MORE = /@(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?\/|[\w.:-]+(?:\/[\w./-]*)?\?\w+=|[\w.-]+:\d+[/,]).*/;
const PORT_AND_MORE = /^(?:\d{1,5}|\$[A-Z_]+)(?:\/|#\/|[?#;&,].*=)/;
const LOCAL_HOST_AND_PORT = /^(?:localhost|[\d.]{7,15}):\d{1,5}\W/;
const IN_HEADER = /\b(?:Bearer|Basic) ([\w+/=.~-]{16,})/g;
/** As `env` and a `.env` file have it. */
const ASSIGNED = /=(?<=\b([A-Z][A-Z\d_]{3,80})=)["']?(?=([\w+/.~-]{16,}={0,2}))/g;

const KEY_HEADER = /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----|^Private-Lines: \d+/gm;
/** Room between two lines of a key for quotes, indentation, a file's name, or the fields of an encrypted one. */
const KEY_GAP_CHARS = 200;
const KEY_LINE = new RegExp(
  String.raw`((?:(?!-----END)[^]){0,${KEY_GAP_CHARS}}?)(?<!\\)([A-Za-z\d/][A-Za-z\d+/]{39,}={0,2})`,
  'y',
);
const LAST_KEY_LINE =
  /(.{0,8}\r?(?:\n|\\n).{0,200}?)(?<!\\)([A-Za-z\d/][A-Za-z\d+/]+={0,2})(?=.{0,8}\r?(?:\n|\\n).{0,200}?-----END)/y;

/** No secret of these shapes is longer. */
const MAX_SHAPE_CHARS = 16_384;
const UNFINISHED = new RegExp(
  String.raw`(?:${WORD_START}${PREFIXES}[\w+/.-]*|:\/\/(?![\w.-]+:\d{1,5}$)[^\s/]*|\b(?:Bearer|Basic) \S*|-----BEGIN [A-Z\d -]*)$`,
);
const UNFINISHED_ASSIGNMENT = /\b([A-Z][A-Z\d_]{3,80})=["']?[\w+/=.~-]*$/;

/** They may overlap. None holds a line break. */
export function shapesIn(text: string): SecretShape[] {
  return [...tokensIn(text), ...keysIn(text).flatMap(({ lines }) => lines), ...labelledIn(text)];
}

/** The passwords of the URLs in a variable's value. */
export function urlPasswordsIn(value: string): SecretShape[] {
  return [...value.matchAll(IN_URL_VALUE)].flatMap(({ 1: lead = '', 2: user = '', 3: rest = '', index }) => {
    const password = rest.replace(HOST_AND_MORE, '');
    const start = index + lead.length;
    // As in `ssh://git@host:org/repo@v1`.
    const isPath = user.includes('@') && password.includes('/');
    return isPassword(user, password) && !isPath ? { start, end: start + password.length, name: 'URL_PASSWORD' } : [];
  });
}

/** What seems a user and a password may be a host, and a port with what follows it. */
function isPassword(user: string, password: string): boolean {
  const isPort = (user !== '' && PORT_AND_MORE.test(password)) || LOCAL_HOST_AND_PORT.test(`${user}:${password}`);
  return !isPort && password.length >= 4 && password !== user && !isSampleValue(password);
}

/** From where more text could make the end of `text` into a secret, or into a longer one. */
export function unfinishedShapeFrom(text: string): number {
  const from = Math.max(text.lastIndexOf('\n') + 1, text.length - MAX_SHAPE_CHARS);
  const line = text.slice(from);
  const assignment = UNFINISHED_ASSIGNMENT.exec(line);
  const inLine = [UNFINISHED.exec(line), assignment && isSecretName(assignment[1] ?? '') ? assignment : null];
  const key = keysIn(text).at(-1);
  const isKeyOpen =
    key &&
    text.length - key.start < MAX_SHAPE_CHARS &&
    text.length - key.end < 2 * KEY_GAP_CHARS &&
    !text.includes('-----END', key.end);
  return Math.min(
    ...inLine.map((match) => (match ? from + match.index : text.length)),
    isKeyOpen ? key.start : text.length,
  );
}

function* tokensIn(text: string): Generator<SecretShape> {
  for (const { index: start } of text.matchAll(PREFIX)) {
    for (const [name, whole] of WHOLE_TOKENS) {
      const [token] = matchAt(whole, text, start) ?? [];
      if (token === undefined) continue;
      if (!SAMPLE_TOKEN.test(token)) yield { start, end: start + token.length, name };
      break;
    }
  }
}

function* labelledIn(text: string): Generator<SecretShape> {
  const at = (start: number, value: string, name: string): SecretShape => ({ start, end: start + value.length, name });
  for (const { 1: user = '', 2: password, index } of text.matchAll(IN_URL)) {
    const start = index + '://'.length;
    if (isGenerated(user)) yield at(start, user, 'URL_TOKEN');
    if (password && isPassword(user, password) && !/[(){}[\]]/.test(password))
      yield at(start + `${user}:`.length, password, 'URL_PASSWORD');
  }
  for (const { 0: whole, 1: value = '', index } of text.matchAll(IN_HEADER))
    if (isGenerated(value)) yield at(index + whole.length - value.length, value, 'AUTHORIZATION');
  for (const { 0: sign, 1: name = '', 2: value = '', index } of text.matchAll(ASSIGNED))
    if (isSecretName(name, value) && isGenerated(value) && !value.startsWith('/') && !SAMPLE_TOKEN.test(value))
      yield at(index + sign.length, value, name);
}

/** A key is masked line by line, so that a file keeps its line numbers. */
function keysIn(text: string): { start: number; end: number; lines: SecretShape[] }[] {
  if (!text.includes('PRIVATE KEY') && !text.includes('Private-Lines')) return [];
  return [...text.matchAll(KEY_HEADER)].map(({ 0: header, index: start }) => {
    const lines: SecretShape[] = [];
    let end = start + header.length;
    const take = (pattern: RegExp): boolean => {
      const [whole, , line = ''] = matchAt(pattern, text, end) ?? [];
      if (whole === undefined) return false;
      end += whole.length;
      return lines.push({ start: end - line.length, end, name: 'PRIVATE_KEY' }) > 0;
    };
    while (take(KEY_LINE));
    if (lines.length > 0) take(LAST_KEY_LINE);
    return { start, end, lines };
  });
}

function matchAt(sticky: RegExp, text: string, index: number): RegExpExecArray | null {
  sticky.lastIndex = index;
  return sticky.exec(text);
}
