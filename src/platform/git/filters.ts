import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Site } from './site';

const NO_FILTER = ['unspecified', 'unset'];

/** Those of `files`, from the working directory, to which the attributes of `commit` or the user's own give a filter. */
export async function filteredIn(site: Site, commit: string, files: string[]): Promise<string[]> {
  // Before 2.40, git reads attributes from an index but not from a commit.
  const GIT_INDEX_FILE = path.join(site.yard, `.index-${randomUUID()}`);
  try {
    await site.objects.with({ GIT_INDEX_FILE }).run(['read-tree', commit]);
    const listing = await site.checkout
      .with({ GIT_INDEX_FILE })
      .text(['check-attr', '--cached', '-z', '--stdin', 'filter'], Buffer.from(files.join('\0')));
    return [...listing.matchAll(/([^\0]+)\0filter\0([^\0]*)\0/g)].flatMap(([, file = '', driver = '']) =>
      NO_FILTER.includes(driver) ? [] : file,
    );
  } finally {
    await fs.rm(GIT_INDEX_FILE, { force: true });
  }
}
