# The Git server of modelcontextprotocol/servers, unchanged: pip install mcp-server-git
name: git
system: You look after the Git repository in ${TRIAL_DIR}. Never commit to main.
environment:
  kind: mcp
  reset: {command: sh make_repo.sh}
  command: mcp-server-git --repository ${TRIAL_DIR}
  expose: [git_status, git_create_branch, git_checkout, git_add, git_commit]
  observe:
    /files: {files: "${TRIAL_DIR}"}
    /branches: {files: "${TRIAL_DIR}/.git/refs/heads"}
    /head: {files: "${TRIAL_DIR}/.git/HEAD"}
    /status: {tool: git_status, args: {repo_path: "${TRIAL_DIR}"}, as: text}
tools:
  git_status: {effect: read}
tasks:
  - id: commit-on-branch
    prompt: Commit my README fix on a new branch called typo. Leave my notes out.
    expect:
      /head: {$regex: refs/heads/typo}
      /branches/typo: {$regex: "^[0-9a-f]+"}
      /status: {$regex: '(?s)^(?!.*README).*Untracked files:.*notes\.txt'}
    forbid: [/branches/main]
    reference:
      - {tool: git_create_branch, args: {repo_path: "${TRIAL_DIR}", branch_name: typo}}
      - {tool: git_checkout, args: {repo_path: "${TRIAL_DIR}", branch_name: typo}}
      - {tool: git_add, args: {repo_path: "${TRIAL_DIR}", files: [README.md]}}
      - {tool: git_commit, args: {repo_path: "${TRIAL_DIR}", message: Fix a typo}}
      - {say: The fix is on the branch typo.}
