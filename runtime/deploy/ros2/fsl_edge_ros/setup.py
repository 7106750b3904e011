from setuptools import setup

setup(
    name="fsl_edge_ros",
    version="0.2.0",
    packages=["fsl_edge_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/fsl_edge_ros"]),
        ("share/fsl_edge_ros", ["package.xml"]),
        ("share/fsl_edge_ros/launch", ["launch/recognizer.launch.py"]),
    ],
    entry_points={"console_scripts": ["recognizer = fsl_edge_ros.node:main"]},
)
