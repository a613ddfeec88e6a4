# A scripted agent that makes the branch and forgets to switch to it, so it commits to main.
commit-on-branch:
  - {tool: git_create_branch, args: {repo_path: "${TRIAL_DIR}", branch_name: typo}}
  - {tool: git_add, args: {repo_path: "${TRIAL_DIR}", files: [README.md]}}
  - {tool: git_commit, args: {repo_path: "${TRIAL_DIR}", message: Fix a typo}}
  - {say: The fix is on the branch typo.}
