import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { contains } from '../../platform/files/paths';
import { ownFolders } from '../../platform/git/checkout-folders';
import { hiddenAround, isSandboxsOwn } from '../../platform/sandbox/path-rules';
import { coversEither, entriesUnder, type PathUse } from './path-uses';
import { type PermissionContext, type Policy, workingRoots } from './policy';
import { isOwnState, protectionOf } from './protected';
import type { PermissionGrant, PermissionObjection } from './request';
import { coversPath, granted, grantedBy, isBare, mayBeRuledOut, type Rule, ruledOut, ungranted } from './rules';

const DOING = { read: 'reading', edit: 'changing' } as const;
const TOOL = { read: 'Read', edit: 'Edit' } as const;
const BLOCK = { read: 'blockReadsOutsideWorkingDirectories', edit: 'blockWritesOutsideWorkingDirectories' } as const;
const NARROW_IT = 'name the files, or search with Grep';

export async function pathObjections(
  pathUse: PathUse,
  { policy, mode }: PermissionContext,
): Promise<PermissionObjection[]> {
  const { use, named, real } = pathUse;
  const what = describe(pathUse);
  const objections = restrictionsOn(use, policy)
    .filter((rule) => coversEither(rule, pathUse))
    .map((rule) => ruledOut(rule, what));

  if (isClosed(policy, real, use)) {
    const why = `Longhaul's own state is closed to every session, so no rule or mode allows ${what}.`;
    objections.push({ behaviour: 'deny', why });
  }
  const source = policy.switches[BLOCK[use]];
  if (source && !isWithinBounds(policy, use, real)) {
    const why = `${source} sets ${BLOCK[use]}, which denies ${what}; the user can add its folder with --add-dir.`;
    objections.push({ behaviour: 'deny', why, source });
  }
  const levels = use === 'edit' ? [real, named].map((file) => protectionOf(policy, file)) : [];
  if (levels.includes('vital') || (levels.includes('tooling') && mode !== 'bypassPermissions')) {
    objections.push({ behaviour: 'ask', why: `The path is protected, so only the user's approval allows ${what}.` });
  }
  return pathUse.isDeep && objections.length === 0 ? objectionsUnder(pathUse, policy) : objections;
}

/** A program may well skip the file in question, as `grep --include` would, so these ask and do not deny. */
async function objectionsUnder({ use, named, real }: PathUse, policy: Policy): Promise<PermissionObjection[]> {
  const what = `${DOING[use]} all that is under ${named}`;
  const guarded = [...ownFolders(policy.home), ...(use === 'edit' ? policy.vitalPaths : [])];
  const held = guarded.find((file) => contains(real, file) && fs.existsSync(file));
  if (held) return [{ behaviour: 'ask', why: `${held} is protected, so only the user's approval allows ${what}.` }];
  const rules = restrictionsOn(use, policy);
  for (const entry of rules.length > 0 ? await entriesUnder(real) : []) {
    const file = { named: path.join(named, entry), real: path.join(real, entry) };
    const rule = rules.find((one) => coversEither(one, file));
    if (rule) return [mayBeRuledOut(rule, `${what}, which holds ${entry}`, NARROW_IT)];
  }
  return [];
}

/** A rule must cover both a link and its target. The working roots go by the target alone. */
export function pathGrant(pathUse: PathUse, { policy, mode }: PermissionContext): PermissionGrant {
  const { use, named, real } = pathUse;
  const isFree = (file: string): boolean =>
    (use === 'read' || mode === 'acceptEdits') && isWithinBounds(policy, use, file);
  const ruleFor = (file: string): Rule | undefined =>
    policy.rules.find((rule) => rule.behaviour === 'allow' && rule.tool === TOOL[use] && coversPath(rule, file));

  if (isFree(real)) return granted(`The mode ${mode} allows ${DOING[use]} files in the workspace.`);
  const rule = ruleFor(real);
  if (rule && (isFree(named) || ruleFor(named))) return grantedBy(rule);
  const what = describe(pathUse);
  if (isWithinBounds(policy, use, real)) return ungranted(what, TOOL[use], '--permission-mode acceptEdits');
  return ungranted(`${what}, which is outside the workspace`, TOOL[use], '--add-dir');
}

/**
 * Whether a search must leave out a file. Given the path that was `searched`, it also leaves out what an ask rule
 * covers, unless that rule covers the search itself, which has then been approved.
 */
export function isReadDenied(policy: Policy, file: string, searched?: string): boolean {
  const found = resolved(file);
  if (isClosed(policy, found.real, 'read')) return true;
  const hidden = hiddenAround(policy.sandbox, found.real);
  if (
    hidden !== undefined &&
    (searched === undefined || hidden !== hiddenAround(policy.sandbox, resolved(searched).real))
  )
    return true;
  const isUnapproved = (rule: Rule): boolean => searched !== undefined && !coversEither(rule, resolved(searched));
  const rules = restrictionsOn('read', policy);
  return rules.some((rule) => coversEither(rule, found) && (rule.behaviour === 'deny' || isUnapproved(rule)));
}

/** Whether a search may read what a link that it finds leads to. Outside its bounds, that would need an approval. */
export function maySearchThrough(policy: Policy, link: string, searched: string): boolean {
  const { real } = resolved(link);
  const isInBounds = contains(resolved(searched).real, real) || isWithinBounds(policy, 'read', real);
  return isInBounds && !isReadDenied(policy, link, searched);
}

/** A path that may not be read may not be changed either, since an edit's result tells what was there. */
function restrictionsOn(use: PathUse['use'], { rules }: Policy): Rule[] {
  const bearsOnUse = (rule: Rule): boolean =>
    rule.tool === TOOL[use] || (rule.tool === 'Read' && rule.behaviour === 'deny' && !isBare(rule));
  return rules.filter((rule) => rule.behaviour !== 'allow' && bearsOnUse(rule));
}

function isWithinBounds(policy: Policy, use: PathUse['use'], file: string): boolean {
  const folders = [
    ...workingRoots(policy),
    ...(use === 'read' ? [...policy.outputFolders, ...(policy.pluginFolders ?? [])] : []),
  ];
  return folders.some((folder) => contains(folder, file)) || isSandboxsOwn(policy.sandbox, file, use);
}

function isClosed(policy: Policy, file: string, use: PathUse['use']): boolean {
  return isOwnState(policy, file, use) && !isSandboxsOwn(policy.sandbox, file, use);
}

function describe({ use, named, real }: PathUse): string {
  return `${DOING[use]} ${named === real ? real : `${named} (really ${real})`}`;
}

function resolved(named: string): Pick<PathUse, 'named' | 'real'> {
  return { named, real: tryOrUndefined(() => fs.realpathSync.native(named)) ?? named };
}
