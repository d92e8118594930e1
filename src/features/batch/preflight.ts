// What a job is refused for before it starts, and so in a dry run too.

import { compileSchema } from '../../engines/checks/answer-schema';
import { UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import type { Repository } from '../../platform/git/repository';

export async function assertSchemasCompile(job: Job): Promise<void> {
  for (const { outputSchema } of job.stages ?? [job]) if (outputSchema) await compileSchema(outputSchema);
}

export async function assertBranchIsNew(repository: Pick<Repository, 'tipOf'>, branch: string): Promise<void> {
  if (await repository.tipOf(branch))
    throw new UserError(`The branch ${branch} exists. Name another, or add to it with \`batch --retry\`.`);
}

export async function assertBranchIsFree(repository: Repository, branch: string): Promise<void> {
  await assertBranchIsNew(repository, branch);
  await repository.assertMovable(branch);
}
