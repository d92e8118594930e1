import type { Environment } from '../../core/environment';
import { messageOf } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { workerSecrets } from '../../platform/secrets/credentials';
import { redacted } from '../../platform/secrets/redaction';
import { print, printJson } from '../view/terminal';
import {
  checkAtLogin,
  checkCipher,
  checkGit,
  checkHome,
  checkKey,
  checkNode,
  checkSandbox,
  checkServices,
  fail,
  type Diagnosis,
  ok,
  warn,
} from './doctor-checks';
import { type ProjectSummary, surveyProject } from './workspace';

const STATUS_WIDTH = 6;
const NAME_WIDTH = 10;
const DETAIL_CHARS = 600;

type NamedDiagnosis = Diagnosis & { readonly name: string };

/** It starts nothing, changes nothing and spends nothing. */
export async function doctor({ outputFormat }: { outputFormat: 'text' | 'json' }): Promise<void> {
  const checks = await examine(process.env);
  const isHealthy = checks.every(({ status }) => status !== 'fail');
  if (outputFormat === 'json') await printJson({ ok: isHealthy, checks });
  else print(checks.flatMap(linesOf).join('\n'));
  if (!isHealthy) process.exitCode = 1;
}

async function examine(env: Environment): Promise<NamedDiagnosis[]> {
  const project = surveyProject();
  const services = checkServices(env);
  const needsSandbox = project.then(
    (found) => found.needsSandbox,
    () => true,
  );
  const pending: Record<string, Promise<Diagnosis | undefined>> = {
    node: Promise.resolve(checkNode()),
    home: checkHome(env),
    settings: project.then(aboutSettings, (error: unknown) =>
      fail(messageOf(error), 'Correct that file. No session starts here until then.'),
    ),
    key: checkKey(env),
    cipher: checkCipher(env),
    server: services.then(({ server }) => server),
    worker: services.then(({ worker }) => worker),
    git: checkGit(env),
    sandbox: needsSandbox.then((isNeeded) => checkSandbox(env, isNeeded)),
    login: checkAtLogin(env),
  };
  // A server may quote the key that it refuses.
  const secrets = workerSecrets(env);
  const checks = Object.entries(pending).map(async ([name, finding]) => {
    const found = await finding.catch((error: unknown) =>
      fail(`The check itself failed: ${messageOf(error)}`, 'Mend that, and run `longhaul doctor` again.'),
    );
    return found ? [{ name, ...found, detail: oneLine(redacted(found.detail, secrets), DETAIL_CHARS) }] : [];
  });
  return (await Promise.all(checks)).flat();
}

function aboutSettings({ notices: [first, ...others] }: ProjectSummary): Diagnosis {
  if (first === undefined) return ok('Every file is valid');
  const more = others.length > 0 ? ` (and ${plural(others.length, 'other note')})` : '';
  return warn(`${first}${more}`, 'Sessions go on without what is skipped. `longhaul init` lists it all.');
}

function linesOf(check: NamedDiagnosis): string[] {
  const line = `${check.status.padEnd(STATUS_WIDTH)}${check.name.padEnd(NAME_WIDTH)}${check.detail}`;
  return check.status === 'ok' ? [line] : [line, `${' '.repeat(STATUS_WIDTH + NAME_WIDTH)}→ ${check.mend}`];
}
