// A search shows lines and parts of lines, out of which a secret may not be recognised.
import { maskFor, redacted, type Secrets } from './redaction';
import { isSecretFile, secretsInFile } from './secret-file';
import { smallText } from './workspace-secrets';

const MAX_SEARCHED_BYTES = 2 * 1024 * 1024;
const MAYBE_KEY_LINE = /[A-Za-z\d+/]{60}|={1,2}$/;
const LINE_NUMBER = /^\d+[:-]/;

/** Takes what ripgrep found in a file, with or without a line number. */
export type MatchMasker = (file: string, found: string) => string;

/** Where a match alone may not tell, it is shown only if the file still has it once the whole is masked. */
export function matchMasker(known: Secrets, showsParts: boolean): MatchMasker {
  let last: { file: string; secrets: Secrets; text: string; masked: string } | undefined;
  return (file, found) => {
    if (last?.file !== file) {
      if (!showsParts && !isSecretFile(file) && !MAYBE_KEY_LINE.test(found)) return redacted(found, known);
      const text = smallText(file, MAX_SEARCHED_BYTES) ?? '';
      const secrets = isSecretFile(file) ? [...known, ...secretsInFile(file, text)] : known;
      last = { file, secrets, text, masked: redacted(text, secrets) };
    }
    const [number = ''] = LINE_NUMBER.exec(found) ?? [];
    const match = found.slice(number.length);
    const shown = redacted(match, last.secrets);
    const isPartOfSecret = shown === match && last.text.includes(match) && !last.masked.includes(match);
    return number + (isPartOfSecret ? maskFor('SECRET') : shown);
  };
}
