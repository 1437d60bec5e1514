from hogwild.main import main

if __name__ == "__main__":  # a process that an environment spawns imports this file again
    raise SystemExit(main())
