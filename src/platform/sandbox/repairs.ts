import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { messageOf } from '../../core/errors';
import { linkText, statsOf } from '../files/real-paths';

/**
 * No mount can cover a symbolic link or keep a name free. This notes how such paths are now, and returns a function
 * that puts them back and says what it did.
 */
export function watchForRepair(links: readonly string[], absent: readonly string[]): () => string[] {
  const expected = new Map(
    [...links, ...absent].map((file) => [file, links.includes(file) ? linkText(file) : undefined]),
  );
  return () =>
    [...expected]
      .filter(([file, text]) => (text === undefined ? statsOf(file) : linkText(file) !== text))
      .map(([file, text]) => putBack(file, text));
}

function putBack(file: string, text: string | undefined): string {
  try {
    // Not deleted, since it may have been the user who put it there meanwhile.
    const aside = statsOf(file) && `${file}.refused-${randomUUID().slice(0, 8)}`;
    if (aside) fs.renameSync(file, aside);
    if (text !== undefined) fs.symlinkSync(text, file);
    return `The sandbox undid a change to ${file}.${aside ? ` What was there is now ${aside}.` : ''}`;
  } catch (error) {
    return `${file} is protected and was changed, and the sandbox could not undo that: ${messageOf(error)}`;
  }
}
